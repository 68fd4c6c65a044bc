"""What can be read from the texts alone: the tagger and NSSC's signals."""
