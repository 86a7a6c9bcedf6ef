"""The ledger service and its auditor."""
