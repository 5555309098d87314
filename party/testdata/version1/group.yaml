# A witan group. It is public. Do not edit it.
version: 1
id: "2a90eb86dde3dee298e950609aa6710f758f558a"
threshold: 2
combiner: "a"
members:
  - name: "a"
    nonce: "6u5LmU4Vhs5Qhlx347LrA1wA2wu1DyMXv5mJevR2sRU"
    signing_key: "Z-EFUd0mTG4DkQ1gcSJ_JETZjfKtAIKv7MhRqzNjrK8"
    network_key: "r-4sZNhPvz9dd-7_r6YDKWMB7kc3oti7p-pnXN6AtIk"
    seal_key: |
      G9t4OiCvjCnKzmYztdBHjdckOTKtOPST1AktYXdBDkeVGqw3AxGBnDVAxLecaGJ01VsY
      LzVBAhoLkTi5XeWIs1ukuPBDI8ZAU3sbiLOLQUQH9Eow3miZripy1jRo4pQ9ZpeBhQBX
      J_SHbZKK3ZkWuKIapoxLQhuRqRBhtsSQ5fiREcy7qfA3vxplx-bERiYc1AUFmqJezYua
      3UTNJwsFedOmk8nLMQelIONjBeGSPpSNUNENAfWCKIOw_gOTuadDHmaZvmxirvaCgqBn
      4dWb9JRX-4TBpzQqbXN6_gW-fNuTG9UnnMl9MRBoLxRDTMUZvNCafKBN45zD5os83taQ
      43kwdvIz_dYgVDeTiTaBhuVlbduBZAZBImdTcgJMQutZ-beBY3AZvXBbzrI02GFn9LBg
      dYkLp5Ggt5M_ghgcHfWQLYuLZ_cIyGaMpBix_CW5meh8lwcUSvd-EsIbEMp8-FAx3vNs
      Ivsp3WYdqXOoadnAlPYCkmye4OOZvnLH92U297FySwal13UPCCddk6UpiDAYo4t2aqAE
      RUssnlK1JXyYwjBH_CgdvCBlU-ZBYSGUP7kBELVEArCONRW5jcejoUsX1AHK2vwSJRGL
      2iaigwYK1BSiA8NkeZm_-CdYPDwQqDl7irlTLxxzloEAdboiyJCSOltFNZW866VdjWO3
      5ugTSuepykJW-CIgWept-IcQRPyeYGde_YpAoqI09eWAlAdJGVdVWzSSQ8YjVimg_JEf
      hndOMqE6FapWE7VpxzQFEMoPWvQAxQASs6GseeM0MEkGi_yzp0i6hGQ37Yt51gunyQEO
      yMjMy3hzc7BfYdPOBkRn8MNZkgeipczOvwpxHqA5dWce0oKOZVMt_HgdZyW_zUJfkjp-
      zzebwgAz_nZ1lri4tvV_NYgYY3bFf_Q3WTZFiPi8ZYCv2VIAgpHICHgZe9KJ0GpCRjUF
      FQJ1mDWGeoKAd4NtLZyYpfWIupoFLudqv4KvwRmYFDhFKOg8mDojEOCdCNFyEdYxXQdR
      vLG-7WFWHFgFQywCalmFe3xjKCwPqbl990mSrGBwcUdTGjq2gndRzpaSQ-MfjGy3jATC
      ADIELcAeXBqseVanPLC2Q8IGSOk75YSVfmRdLiucKkgDwEfBigaiuPQ13OIfFuIUCfpZ
      yAOUrVgUzEuF3eIMvQYlVAMKFpBZIap0L6YabMu2sMfBlwUqmlpLwTokeINsbsUle1gU
      l-avppyG2DEXiCBI52RNpXMFGywfEjNIOuQo3IsbCdAe77cLVkUqrNWP24MLGuKau6ID
      S2KOEfiGXGiX3Qyg1VpergS6ysIMRvNOcAO6mOIeWEUprBBAB1eQCtqrv2xziXZhnBdw
      IPLNYbRCZifCt5eBr3cRENi-tNVjwBFUj0qJ4XOb41tY-BOk_OcpQZWnawgMsOA20kgM
      71dbxgzEKwldeWtI29Z5_hI3CLgnxpOQ9VkuFgq9exNCn_rL_1SUE3EkOUBRr9usPeGe
      eLXDLGpTi7uC8iotySZcxWxP5SCpGGd_ErNBxDCz6gfpjXx7CiQCGZo9WzJ6gxkE1q-w
      ex32rCp9uGO4hJ4nEyVu0rUf0eoSWqT33AVDXVmCkW5U00lpDyW8LCAXeQ
    signature: |
      IlydnM-d_9q3AYKMkY66bpoT4s4TqxXWTqV0VAUlJ6MwG68PdDSBw82yWUWyf9fntK_a
      QtFCtNfNbsvy6asVAg
  - name: "b"
    nonce: "ieCTXDDmoa1KDitrYoG1a_WTsattNj4WZfg8CBL7PnU"
    signing_key: "0x55JVS79Z1tgW05__UY7S6wzS7z_rd2GkjraCViyUg"
    network_key: "DVXjQKz6ScdAnCshmEBFUS5rgcyOdfKM-1xenATv-1s"
    seal_key: |
      fDODJrDN4jVzfONUlpgXUtqH78FOUVW4MzK5G-IjTZa7eChBlZFEY3HKlMPB4RhbUrQl
      WaRcuToabje4wkd9reQgnBBQ76TPT2hPoAMop5V5nHNRu_gPx_VBVwet6_PI7olV6KZz
      9DulAczBXUMV61ZHDQdS1HUOPMGrirCyyEGh0RxFSCNr-UJCyirBIVwxOwFMzYA9nHcn
      yOZwngU9dqxsqbvNlMZ5gRkVOZzIP4mbEXR7GklvNMyiaYJelPoeYUpskIdzWCyP4KBy
      HIiYqWSu-GpkP5i3COKUBHdB7RuvtmuXQKF-nxprgKpgr9Ka8eXFtmoDVMJTHHyjZBaY
      b4VeVAy_0MaYwxem4bYXa8iMeKyx1qkZ6ZAPEVGY1axEzxgkUkRU4Iq911ueQ-UbGfpU
      4xwz47kggLkc5nEg2ZkMgqxMnjoyfncsWCF1XAiS2AMR3BIJHbVIIFVvc-rChHhZmasl
      LXdL3EnMdGtgcLhXXie8kuyBzHZHJQWxrPQTlgM3l-mqPAfDRJcgbQw6LzRk_PZw8tmN
      Hiyrw2vHDIMbodSgFKvB8OCiWiAho4y2hYApzHhAtpw6epdF1oUyCzGjSulJMkmljPtp
      ZMe9aXwj_2GQKRUxzzlyaege3fhhs4M51yXIStkHxcarJ4GvBupsHvylQwMlx8GZg_Fw
      bQk1vuJKpRC8j9BipiLI6uek3VpXoMYPctuhxfyrx4rMLVILJwgvsmSzKccacpyRRYed
      ARBZYmeN5ylObEIodDo-Y9KsNuYFVehzdIKLeVmQMXSLjqYd2xGD97ABr9B_EihDU0ei
      jotJ3kJKNuBCHwUFc6ICaEl3PcQprxYI3NgN0Yyan6ksKBZfXDWRLQoTGnxX3ZWYDHk-
      XLw_50tGPZgZyMEwXGkVxDeIYLXMk7HG7lbHrvC1JeksY-ZyzPS0RwMezxg-QSggg5q7
      pdl9DYtdAnenubmpANsfpLol6cBfZSGdB2bJwemRGRUoy9omHduvkog6AUAbsatixhFv
      YOJksIUSZfADwpyU6tLAhQiRz1y3v_o8EegwPFQXrGahRjKMVOCinFxOtcCh2fg3aiGN
      g7osbMkxyjaY2ah7jzSlJjkRzzccGFR4rvZWJXPEZveQQBAbr_pCXAl4nfowE7kIq2Cs
      1fiG-CDLXEtNGyqE58FphZd1lAVCStcHdwIsiXxzzNl4sMWHVaVDDfeLvOwfUpHEUtdk
      sFNnGygcHFSJ51Ja0dCUWEipQiOyc3IIKdrMl_mG4KRxBjFtBGhxuVOt-gpvxCaAwwQe
      gah4JCTGlUVX7gsS2lZy41KjIzyf7LyHAOCR1csyvvAG4shZYBpXRayIDOsIAxoJ2XSS
      -2GQ20IueKQWK2KM6Zg3S_iGLfpalzkg-VWtZqI0DSdH6wCbFEJyCuYrbLiGpvBoCMs-
      Z_Z1KWiyAOUA93eZSwvQAJgK7BCaqHvAbrFJ0zVhh0i7bEaChjIU1JdeMSytFcC2fSpE
      gQl8E1E6B6IgL7iLbRem6RqdPsQq43svqxdHR5UsWOdS6E9hktH9nZqlYt74t0r7iSPn
      LsHIHqYSlvL5y3e-0xsYWPU9UBA0jYdN7PRVMfnifETL2ljvXlqHqxrwGg
    signature: |
      JW6wF028VvZwsdAesFzFML0C-Vpqulanbz0_aAhtKH1w9nr8ZNUzctKANcn-EeF2qloF
      WkQhHV1Ta6wk1iIqDA
