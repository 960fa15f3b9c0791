from sigmeta.training.warm_up import compile_kernels

compile_kernels()
