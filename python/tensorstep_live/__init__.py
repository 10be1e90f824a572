"""The part of TensorStep that runs inside the debugged script. It needs Python 3.7, NumPy and TensorFlow."""
