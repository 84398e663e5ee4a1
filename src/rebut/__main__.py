from rebut.cli import main

main()
