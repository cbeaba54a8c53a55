from egarsa.cli import main

main()
