"""Azure, Bedrock and Vertex. Each module has `find(dialect, model)`, and gets credentials from its cloud's library."""
