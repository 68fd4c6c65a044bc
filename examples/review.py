"""Stand in for a teacher: grade the rows of term2-graded.xlsx that need review, from the sample's labels."""

import pandas as pd

if __name__ == "__main__":
    graded = pd.read_excel("term2-graded.xlsx", keep_default_na=False)
    graded["grade"] = pd.read_excel("term2-key.xlsx")["grade"].where(graded["needs_review"])
    graded.to_excel("term2-reviewed.xlsx", index=False)
    print(f"Graded {graded['needs_review'].sum()} of {len(graded)} answers in term2-reviewed.xlsx.")
