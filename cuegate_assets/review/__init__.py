"""The review pages for inspecting and marking a build's rows: a local server, and a static export."""
