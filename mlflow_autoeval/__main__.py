from mlflow_autoeval.cli import main

main(prog_name="mlflow-autoeval")
