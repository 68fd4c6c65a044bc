"""Stand in for a teacher: grade the rows of review.xlsx that are due, from the sample's labels."""

import pandas as pd

if __name__ == "__main__":
    sheet = pd.read_excel("review.xlsx", keep_default_na=False, dtype=object)
    due = sheet["grade_next"] != ""
    sheet.loc[due, "reviewed_grade"] = pd.read_excel("term2-key.xlsx")["grade"][due]
    sheet.to_excel("review.xlsx", index=False)
    print(f"Graded {due.sum()} answers in review.xlsx.")
