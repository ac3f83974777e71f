from pisub.cli import main

main()
