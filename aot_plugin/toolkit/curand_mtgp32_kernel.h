/* clang includes this header of cuRAND's in every CUDA file, and uses nothing of it. Toolkits from
   PyPI and conda may lack cuRAND. This one is searched last, so a real one outranks it. */
