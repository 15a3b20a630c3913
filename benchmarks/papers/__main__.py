"""Rerun both papers' experiments, and write docs/background/papers.md with its plots.

SAMEWISE_DATA=... python -m benchmarks.papers
"""

import argparse
import os
import platform
import re
import sys
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.papers.ecml import ecml_section
from benchmarks.papers.ecsl import ecsl_section
from benchmarks.papers.page import Plots
from benchmarks.papers.splits import FULL, QUICK

INTRODUCTION = """\
# The papers, rerun

This page repeats the experiments of the two papers that Samewise grew from, and says which of their claims hold.

- **ECML**: Xiong et al., *ECML: An Ensemble Cascade Metric Learning Mechanism towards Face Verification*.
- **ECSL**: López-Iñesta et al., *Boosting Classification Based Similarity Learning by using Standard Distances*.

The papers' own features are not available, so the experiments run here on other data. Compare the order of the methods
with the papers', but not the size of their errors. To run the methods yourself, see
[Reproducing the two papers](../guides/papers.md).

This command writes the page, with its verdicts and plots:

```console
SAMEWISE_DATA=... python -m benchmarks.papers
```

It took {minutes:.0f} CPU minutes, on one of {cores} cores of an {processor}.

## How to read the tables

- A figure is an equal error rate (EER) in %, unless the text says otherwise. That is the error rate at the threshold
  where false matches and false non-matches are equally likely. Lower is better.
- **The paper's figure follows ours in brackets.**
- The *width* is the number of principal components that the vectors are reduced to before a method sees them.
- Each claim is tried in several cases, such as one for each width. It *holds* if it is true in every case, and it holds
  *mostly* if it is true in more than half. The last column gives the mean of each side of the comparison.
- The verdicts use no test of significance. A difference of less than one percentage point may be chance.
- Every method has Samewise's defaults. So [LDML and LMNN](classic-learners.md) are regularised, unlike in the papers.
  [The methods](methods.md) defines the others.

## The data

| data set | vectors | credit |
| --- | --- | --- |
| LFW: faces | Local binary patterns (LBP), and Fisher vectors | Huang, Ramesh, Berg and Learned-Miller; aligned by \
Wolf, Hassner and Taigman |
| CFP: frontal and profile faces | The output of a MobileFaceNet | Sengupta et al. |
| Omniglot: handwritten characters | A layer of a small convolutional network (CNN) | Lake, Salakhutdinov and \
Tenenbaum |

The features are stored as float16. The LBP and Fisher vectors are stored after a principal component analysis (PCA)
that was fitted on all of LFW's photos, without labels. The further PCA to each width below is fitted on training rows
only.
"""


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return found[1] if found else f"{platform.machine()} processor"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, help="the folder to write to; by default docs/background")
    parser.add_argument("--quick", action="store_true", help="a tiny run, to try the code; it needs --out")
    options = parser.parse_args()
    if "SAMEWISE_DATA" not in os.environ:
        parser.error("set SAMEWISE_DATA to the folder of data sets")
    if options.quick and options.out is None:
        parser.error("--quick needs --out, so that it cannot replace the manual's figures")
    folder = options.out or Path(__file__).parents[2] / "docs" / "background"

    start, sections = time.process_time(), []
    with threadpool_limits(1):  # The ECML paper's times are of one core.
        for section in (ecml_section, ecsl_section):
            sections += section(QUICK if options.quick else FULL, Plots(folder))
            print(f"{section.__name__} done after {time.process_time() - start:.0f} CPU seconds", file=sys.stderr)
    minutes = (time.process_time() - start) / 60
    head = INTRODUCTION.format(minutes=minutes, cores=os.cpu_count(), processor=processor())
    (folder / "papers.md").write_text("\n\n".join(block.strip() for block in [head, *sections]) + "\n", "utf-8")


if __name__ == "__main__":
    main()
