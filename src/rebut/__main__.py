from rebut.ui.cli import main

main()
