from twice_dashboard.cli import main

main()
