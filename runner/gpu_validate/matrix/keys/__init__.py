"""How a key is declared, spelt, read and described."""
