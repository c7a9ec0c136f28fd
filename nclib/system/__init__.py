"""What any stage needs of the machine: safe writes, stop signals, ranks and progress lines."""
