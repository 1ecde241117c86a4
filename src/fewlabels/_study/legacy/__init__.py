"""Read the studies that earlier releases stored. Only the code that loads a file imports this."""
