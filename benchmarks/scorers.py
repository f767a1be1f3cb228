"""Every accuracy figure of the local classifiers.

python benchmarks/scorers.py DATA [--no-neural]
"""

import argparse

import grounding
import intent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="holds grounding/, intent/ and trajectories/")
    parser.add_argument("--no-neural", action="store_true", help="leave the embeddings out")
    options = parser.parse_args()
    print("# Grounding\n")
    grounding.main([options.data])
    print("\n# Intent\n")
    intent.main([options.data, *["--no-neural"] * options.no_neural])


if __name__ == "__main__":
    main()
