"""From trials to a grader: running a trial, selecting members, and assembling them."""
