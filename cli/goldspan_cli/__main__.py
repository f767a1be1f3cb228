from goldspan_cli.main import main

main()
