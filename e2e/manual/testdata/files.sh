# The files that the manual's examples publish.
head -c 9M /dev/urandom >client.zip
head -c 100K /dev/urandom >beta.zip
echo "Fixes a crash." >notes.txt
mkdir -p patch/bin
head -c 1M /dev/urandom >patch/bin/game
echo "level 1" >patch/level1.dat
