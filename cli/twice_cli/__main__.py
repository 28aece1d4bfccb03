from twice_cli import main

main()
