#!/usr/bin/env bash
# Makes up a table of a phone company's customers, trains a model on two workers to tell who will leave, and scores it
# on customers that it has not seen.
#
#   BIVY=build/bin/bivy bash examples/demo.sh FOLDER
set -euo pipefail

if [ $# -ne 1 ]; then
  echo "usage: [BIVY=PROGRAM] $0 FOLDER" >&2
  exit 2
fi
folder=$1
program=${BIVY:-bivy}

# customers FIRST_ID ROWS
customers() {
  LC_ALL=C awk -v first="$1" -v rows="$2" '
    # Park and Miller, because rand() differs from one awk to the next.
    function uniform() { state = (state * 16807) % 2147483647; return state / 2147483647 }
    function pick(words,  list, count) { count = split(words, list, " "); return list[1 + int(uniform() * count)] }
    function sometimes_missing(value, share) { return uniform() < share ? "" : value }

    BEGIN {
      state = 20240131 + first
      print "customer,joined,age,region,plan,contract,monthly_fee,support_calls,churned"
      for (id = first; id < first + rows; id++) {
        months = int(uniform() * 72)
        joined = sprintf("%d-%02d-%02d", 2024 - int(months / 12), 12 - months % 12, 1 + int(uniform() * 28))
        age = 18 + int((uniform() + uniform()) * 31)
        region = pick("north south east west coast")
        plan = pick("basic basic plus plus premium")
        contract = pick("monthly monthly yearly two-year")
        surcharge = uniform() * 30
        fee = (plan == "basic" ? 15 : plan == "plus" ? 35 : 60) + surcharge
        for (calls = 0; uniform() < 0.55; calls++) {}

        # Who leaves: the new, the young, the uncommitted, and those who pay more than others on their plan.
        risk = -4.5 + 3 * exp(-months / 12) + 1.5 * (age < 30) + 2.2 * (contract == "monthly") + surcharge / 12
        risk += (calls >= 3 ? 2.5 : 0) - (contract == "two-year") + (region == "coast" && plan == "basic")
        churned = uniform() < 1 / (1 + exp(-1.3 * risk)) ? "yes" : "no"

        age = sometimes_missing(age, 0.08)
        region = sometimes_missing(region, 0.03)
        printf "C%05d,%s,%s,%s,%s,%s,%.2f,%d,%s\n", id, joined, age, region, plan, contract, fee, calls, churned
      }
    }'
}

bivy() {
  printf '\n$ bivy %s\n' "$*"
  "$program" "$@"
}

mkdir -p "$folder"
customers 1 8000 >"$folder/train.csv"
customers 8001 2000 >"$folder/test.csv"

bivy inspect "$folder/train.csv" --label churned
bivy train "$folder/train.csv" --label churned --workers 2 --out "$folder/run" --overwrite
bivy predict "$folder/run" "$folder/test.csv" --keep customer --out "$folder/scored.csv"
head -n 4 "$folder/scored.csv"
bivy evaluate "$folder/run" "$folder/test.csv"
