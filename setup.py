import tomllib
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
EVALUATORS = tomllib.loads((HERE / "mlflow_autoeval/evaluators.toml").read_text(encoding="utf-8"))
MODELS_IN_TESTS = [
    "datasets",
    "lightgbm",
    "onnx",
    "onnxruntime",
    "onnxscript",
    "polars",
    "tensorflow-cpu; platform_machine == 'x86_64'",
    "timm",
    "xgboost-cpu",
]

setup(
    name="mlflow-autoeval",
    version="0.1.0",
    description="An MLflow plugin that estimates how well a model does on data with no labels",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=["mlflow_autoeval*"]),
    py_modules=["mlflow_autoeval_entry_points"],
    package_data={"mlflow_autoeval": ["py.typed", "evaluators.toml", "**/*.json", "**/*.html"]},
    install_requires=[
        "beautifulsoup4>=4.10",
        "click>=8.1",
        "fsspec",
        "gitpython<3.3",  # `mlflow run` uses it, and 3.3 refuses any Git before 2.52
        "jinja2>=3.1",
        "matplotlib>=3.6",
        "mlflow>=3.14,<4",
        "numpy>=2.2",
        "openpyxl>=3.1",
        "pandas>=2.2",
        "pillow>=10",
        "pot>=0.9.5",
        "pyarrow>=14",
        "scikit-learn>=1.6",
        "scipy>=1.13",
        "torch>=2.9",
        "torchvision>=0.24",
        "tqdm",
        "transformers>=4.56",
    ],
    extras_require={
        "ray": ["ray>=2.40"],
        "onnx": ["onnx", "onnxruntime"],
        "benchmarks": ["imagecorruptions-imaug", "tabulate", "timm"],
        "test": [
            "mlflow[auth]",
            "playwright",
            "psutil",
            "pytest",
            "pytest-xdist",
            "ray>=2.40",
            *MODELS_IN_TESTS,
        ],
        "lint": ["import-linter>=2.6", "mypy", "ruff"],
    },
    entry_points={
        "console_scripts": ["mlflow-autoeval=mlflow_autoeval.cli:main"],
        "mlflow.model_evaluator": [
            f"{name}=mlflow_autoeval_entry_points:{name.replace('-', '_')}" for name in EVALUATORS
        ],
        "mlflow.dataset_constructor": ["from_images=mlflow_autoeval_entry_points:from_images"],
    },
)
