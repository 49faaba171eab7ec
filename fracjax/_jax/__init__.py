"""All that knows of jaxprs, primitives, XLA's options or a release of JAX."""
