"""The edge network as a library: scenarios, slot rules, prices and policies."""
