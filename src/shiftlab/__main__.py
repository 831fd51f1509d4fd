from shiftlab.cli.main import main

main()
