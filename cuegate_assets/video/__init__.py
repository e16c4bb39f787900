"""Video decoding: frame timestamps, sampling, shot detection, preflight and fingerprints."""
