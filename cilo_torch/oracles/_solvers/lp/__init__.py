"""How linear programs are checked and solved."""
