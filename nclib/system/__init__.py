"""What any stage needs of the machine: safe writes, checked files, stop signals, ranks and progress lines."""
