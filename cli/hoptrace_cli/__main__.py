from hoptrace_cli.main import main

main()
