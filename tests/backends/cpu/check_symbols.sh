#!/bin/sh
# Usage: check_symbols.sh NM LIBRARY ISA
# Fails if the kernels define a symbol that is not their instruction set's own. The linker could hand such a
# symbol, an inline function for example, to code that runs on a processor without that instruction set.
set -eu

own="5plait3cpu${#3}$3"
symbols=$("$1" --defined-only --extern-only --portability "$2" | grep -v ':$' | grep .)
# The sanitizers' markers are data.
if echo "$symbols" | grep -v -e "$own" -e '^_*asan_'; then
  echo "the symbols above are outside plait::cpu::$3"
  exit 1
fi
