"""The steps of `chalk ticket submit`. They run on the host, where the keys and the forge's credentials are."""
