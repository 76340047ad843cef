"""The one way in for exams, whatever file or request they come in."""
