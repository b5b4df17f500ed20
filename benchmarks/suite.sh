#!/usr/bin/env bash
# Every race behind docs/performance.md. Usage: benchmarks/suite.sh TABLES_FOLDER RESULTS.jsonl
# Where the peers would take many minutes, there are fewer rounds or only the fastest peers run.
set -euo pipefail
tables=$1
results=$2
race() { ${WRAPPER:-} python "$(dirname "$0")/race.py" --seconds 0.4 "$@" --save "$results"; }
some() { for name in "$@"; do echo "$tables/$name.parquet"; done; }

largest="flights diabetes130 fashion_mnist"
small=$(some abalone glass satimage sonar)

race boosting --on "$tables" 200x3 2000x10:0 20000x28:mixed:weighted 20000x2000:sparse --but fashion_mnist
race boosting --on 20000x28 20000x20:5 200000x28 --form numpy --peers lightgbm xgboost scikit onedal
race boosting --on $(some fashion_mnist) --rounds 3 --peers lightgbm xgboost scikit onedal
race boosting --on 2000000x28 --rounds 20 --form numpy --peers lightgbm xgboost scikit onedal
race boosting-2 boosting-255 --on $(some adult) --form polars --peers lightgbm xgboost scikit
race boosting forest --on $(some credit) --threads 1
race forest --on $small 200x3 5000x2000:sparse
race forest --on "$tables" --but abalone glass satimage sonar diabetes130 fashion_mnist --peers intelex
race extra-trees --on "$tables" --but $largest --peers intelex
race forest extra-trees --on $(some diabetes130 fashion_mnist) 200000x28:mixed:weighted --rounds 20 --peers intelex
race forest --on 2000000x28 --rounds 6 --form numpy --peers intelex
race adaboost --on $(some adult shuttle flights diabetes130) 20000x28 100000x10
race logitboost --on "$tables" 20000x28 100000x10 200000x28:mixed:weighted --but fashion_mnist
race adaboost-3 bagging --on "$tables" 20000x28 --but fashion_mnist
race stacking --on $(some abalone credit adult sonar)
race foreign foreign-{tree,neighbours,adaboost,voting,stacking} --on $(some abalone credit waveform)
