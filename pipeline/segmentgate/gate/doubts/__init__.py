"""What puts a pass in question. Unless `strict` is off, a doubt that the config does not accept blocks."""
