"""Model inference: the request engine, its reply cache and the three backends."""
