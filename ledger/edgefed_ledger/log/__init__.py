"""The append-only signed log. It stores, proves and audits entries, whatever they record."""
