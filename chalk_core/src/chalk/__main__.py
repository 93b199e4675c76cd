from chalk.cli.main import main

main()
