"""From an eye's exams to its subtypes, noisy visits and progression."""
