#!/bin/bash
# usage: tests/fuzz/run.sh SECONDS
# Fuzzes each parser for that long. What it learns, and any input that breaks one, stays in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../.."
toolchain=$(tools/provision.sh build) clang=$(tools/provision.sh fuzz)/bin/clang++ out=build/fuzz
sanitize=-fsanitize=address,undefined
mkdir -p $out

sources=(tests/fuzz/parsers.cpp src/{net/frame,cluster/protocol,graph/file,features/parse_*,features/preprocessing_json}.cpp
  src/data/{csv_*,text_stream,json_tree,example,tfrecord,formats/{npy,json_lines,examples},safetensors,stores/hadoop_credentials}.cpp src/train/job/{job_file,value}.cpp)
printf '%s\n' "${sources[@]}" | xargs -P "$(tools/jobs.sh)" -I {} sh -c 'exec "$@" -o "$0/$(basename {}).o"' $out \
  "$toolchain/bin/ccache" "$clang" -std=c++20 -g1 -w -DNDEBUG -DFMT_SHARED -DTOML_HEADER_ONLY=0 -Isrc -isystem "$toolchain/include" \
  $sanitize,fuzzer-no-link -fno-sanitize=vptr -fno-sanitize-recover=all -c {}
mapfile -t libraries < <("$toolchain/bin/ninja" -C build -t query bin/bivy | sed -n 's/^ *| \(.*\.\(a\|so.*\)\)$/\1/p')
(cd build && "$clang" $sanitize,fuzzer fuzz/*.o -Wl,--allow-multiple-definition,--start-group "${libraries[@]}" -Wl,--end-group \
  -L"$toolchain/lib" -Wl,-rpath,"$toolchain/lib" -o fuzz/parsers)

sample=tests/e2e/format1
for parser in csv json npy examples frames graph job model safetensors tokens; do
  mkdir -p $out/$parser
  case $parser in
    csv) cp $sample/scored.csv $out/csv ;;
    json) printf '{"a": 1.5, "b": {"c": [1, 2]}, "d": "x"}\n{"a": null, "d": true}\n' >$out/json/seed ;;
    npy) printf "\x93NUMPY\1\0\x3a\0{'descr': '<i2', 'fortran_order': False, 'shape': (2, 2)}\nabcdefgh" >$out/npy/seed ;;
    examples) printf '\n\x0c\n\n\n\1a\x12\5\x1a\3\n\1\7' >$out/examples/seed ;;
    frames) printf '7:message1:a1:41:x\n4:more3:xyz' >$out/frames/seed ;;
    graph) cp tests/graph/version1.json $out/graph ;;
    job) cp $sample/run/job.toml $out/job ;;
    model) python3 -c 'import json, sys; print(json.dumps(json.load(open(sys.argv[1])) | {"graph": open(sys.argv[2]).read()}))' \
      $sample/model/{model,graph}.json >$out/model/seed ;;
    safetensors) cp $sample/model/weights.safetensors $out/safetensors ;;
    tokens) printf 'HDTS\0\1\1a\2id\2pw\4KIND\2nn\1\3key\1s' >$out/tokens/seed ;;
  esac
  echo "== $parser"
  BIVY_FUZZ=$parser ASAN_OPTIONS=detect_container_overflow=0 $out/parsers -max_total_time="$1" -timeout=10 -malloc_limit_mb=2100 \
    -artifact_prefix=$out/$parser- $out/$parser 2>&1 | grep -v '^#[0-9]' | tail -n 30
done
