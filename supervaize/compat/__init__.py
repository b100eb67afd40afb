"""Other SDKs' protocols, translated onto our operations."""
