"""The hooks that show a scope each op. They are in place only while a scope is open."""
