"""How bytes are laid out on the wire: content codings, forms and stream framings."""
