from twice_cli import script

script()
