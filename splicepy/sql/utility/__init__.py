"""Schema changes and session commands, parsed by lark grammars that are built on first use."""
