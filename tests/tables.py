"""A small table of customers, with every kind of column."""

import numpy as np
import pandas as pd


def customers(count=240):
    rng = np.random.default_rng(0)
    spend = rng.uniform(5, 3000, count).round(2)
    plan = rng.choice(["basic", "café", "pro plus"], count)
    joined = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(900, size=count), "D")
    leaves = spend / 1000 - (plan == "basic") + rng.normal(0, 0.2, count) > 1.1
    frame = pd.DataFrame(
        {
            "customer_id": [f"C{number:05d}" for number in rng.permutation(count)],
            "age": rng.integers(18, 70, count),
            "spend": np.where(rng.random(count) < 0.05, np.nan, spend),
            "plan": plan,
            "joined": joined.strftime("%Y-%m-%d"),
            "active": rng.random(count) < 0.5,
            "country": "NL",
            "churn": np.where(leaves, "yes", "no"),
        }
    )
    return frame.sort_values("churn", kind="stable").reset_index(drop=True)
