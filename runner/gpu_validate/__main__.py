from gpu_validate.cli import main

main()
