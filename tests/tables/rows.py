"""Made-up tables, and a short way to their encodings."""

from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa

from sparkdl.api import source_of
from sparkdl.data import Field, convert
from sparkdl.tabular.measuring import measure


def customers(rows=300, seed=0):
    """Those churn who have no income, or are on the plan "basic" and spend little."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer_id": [f"C{seed}-{i}" for i in range(rows)],
            "plan": random.choice(["basic", "plus", "max"], rows),
            "spend": np.exp(random.normal(size=rows) * 3),
            "income": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
            "joined": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(365, size=rows), "D"),
            "country": "NZ",
        }
    )
    churns = frame.income.isna() | ((frame.plan == "basic") & (frame.spend < 1))
    return frame.assign(churned=np.where(churns, "yes", "no"))


def measured(data, labels=(), **options):
    with closing(source_of(data, None, None)) as source:
        features = [name for name in source.schemas[0].names if name not in labels]
        return measure(source, features, labels=labels, **options)


def encoded(encoding, **columns):
    field = Field(encoding.names, (encoding.width,), "float32", encoding=encoding)
    return convert(pa.table(columns), [field], skip_invalid=False)[0][0]
