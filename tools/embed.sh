#!/bin/sh
# Prints a C file that holds each named file, for sim/base/file.h.
set -eu

echo '#include "base/file.h"'
index=0
for file in "$@"; do
    echo "static const unsigned char file${index}[] = {"
    od -An -v -tu1 "$file" | sed 's/\([0-9]\)  */\1,/g; s/$/,/'
    echo '0};'
    index=$((index + 1))
done
echo 'const EmbeddedFile embedded_files[] = {'
index=0
for file in "$@"; do
    echo "    {\"$file\", (const char *)file$index, sizeof file$index - 1},"
    index=$((index + 1))
done
echo '    {0}};'
