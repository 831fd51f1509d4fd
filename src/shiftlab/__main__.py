from shiftlab.pipeline.cli import main

main()
