echo \n# The host says that pixel 63 is wrong. Stop the one work-item that computes it.\n
set breakpoint pending on
set trace-commands on
break blur.hip:19 if i == 63
run
print threadIdx
info locals
print in[62]@3
set trace-commands off
echo \n# Its right neighbour is 105 in memory but 0 here: line 18 treats the edge of a tile as the edge of the image.\n
echo # Mend this one lane by hand. The host then accepts pixel 63, and trips over the same bug on line 17.\n
set trace-commands on
set var right = in[i + 1]
step
backtrace
finish
delete
continue
