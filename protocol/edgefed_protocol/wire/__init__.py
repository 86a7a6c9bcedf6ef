"""The .proto files and the stubs generated from them."""
